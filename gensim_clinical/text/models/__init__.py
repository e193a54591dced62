"""Word2Vec and Definition2Vec."""
