"""The information that any labelling keeps."""
