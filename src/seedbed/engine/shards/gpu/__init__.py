"""Dense rows on an NVIDIA GPU. Importing any module here imports torch and Triton."""
