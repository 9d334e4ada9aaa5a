"""What the CUDA and SYCL back ends share: the kernel generator and its launches."""
