"""What every part is built on: options, cancellation, retries, text, CPUs, and PyAV's differences."""
