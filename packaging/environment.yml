# The Python and CPU torch of the Linux installer. PyPI's torch for Linux is a CUDA build of several gigabytes.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pytorch=*=cpu_mkl*
  - torchvision=*=cpu*
