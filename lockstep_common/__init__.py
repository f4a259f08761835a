"""What neither path owns: settings, file formats, metrics and sample data. No TensorFlow."""
