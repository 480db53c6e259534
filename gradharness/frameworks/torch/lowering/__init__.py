"""The mathematics of torch's ATen ops."""
