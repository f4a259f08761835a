"""DNA-GAN (Xiao, Hong and Ma, ICLR workshop 2018)."""
