"""The command lines and batch files of benchdnn, which is the driver of oneDNN."""
