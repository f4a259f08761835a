"""ArcFace (Deng, Guo, Xue and Zafeiriou, CVPR 2019), as Tiny-Face-Recognition trained it."""
