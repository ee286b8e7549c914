# Learning on an NVIDIA GPU. The host needs the NVIDIA Container Toolkit.
services:
  server:
    build:
      args:
        TORCH_INDEX: https://pypi.org/simple # whose Linux build has CUDA
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
