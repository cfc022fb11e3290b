"""The engines that fit any PyMC model, and the kernels that make them fast."""
