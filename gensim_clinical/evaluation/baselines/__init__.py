"""The methods that both papers compare theirs with."""
