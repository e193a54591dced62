"""Vector composition, the KeyedVectors base class and exports."""
