"""The one intermediate form: a graph of torch operations, synapses and neurons."""
