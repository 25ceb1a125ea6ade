"""Shadertoy-form shaders as functions of arrays."""
