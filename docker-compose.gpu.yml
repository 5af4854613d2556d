# Laid over docker-compose.yml by `make up GPU=1`. Needs the NVIDIA Container Toolkit.
services:
  fieldgate:
    build: { target: gpu }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
