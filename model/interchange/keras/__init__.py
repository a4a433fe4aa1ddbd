"""Reading Keras models, without Keras."""
