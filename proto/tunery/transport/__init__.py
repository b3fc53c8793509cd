"""How the parts reach each other: gRPC channels and RabbitMQ queues."""
