"""The recognition network of Deep TextSpotter (Bušta, Neumann and Matas, ICCV 2017)."""
