"""The model that runs in this process, on llama.cpp."""
