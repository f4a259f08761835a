"""The flags that the source of your own program defines, as absl definitions."""
