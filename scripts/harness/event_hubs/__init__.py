"""A stand-in for the AMQP endpoint of Event Hubs, which serves Kafka's topics as hubs.

It can only be read from. Every namespace and every consumer group exists.
"""

ARGUMENT_ERROR = "com.microsoft:argument-error"
LINK_STOLEN = "amqp:link:stolen"
NOT_FOUND = "amqp:not-found"
NOT_IMPLEMENTED = "amqp:not-implemented"
SERVER_BUSY = "com.microsoft:server-busy"
UNAUTHORIZED = "amqp:unauthorized-access"


class Refusal(Exception):
    """What the client is told, as a link's error or as the status of a request."""

    def __init__(self, condition: str, description: str) -> None:
        super().__init__(description)
        self.condition = condition
