apiVersion: v2
name: nvidia-device-plugin
version: 0.14.0
