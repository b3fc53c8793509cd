"""The lines that oneDNN prints under ONEDNN_VERBOSE, in every version since MKL-DNN 0.x."""
