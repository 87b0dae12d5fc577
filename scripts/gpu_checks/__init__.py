"""Every check that needs a GPU, run from a bundle that scripts/gpu-bundle.sh made."""
