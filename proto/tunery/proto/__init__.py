"""The `tunery.v1` gRPC API and its generated stubs."""
