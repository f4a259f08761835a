"""Word recognition with a fully convolutional network and CTC."""
