from .sampler import recognise as recognise
