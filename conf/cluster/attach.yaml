# A running cluster, from one of its nodes.
name: attach
address: auto
