apiVersion: v2
name: nvidia-device-plugin
version: 0.15.0
