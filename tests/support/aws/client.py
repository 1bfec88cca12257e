"""boto3. Times travel as epoch seconds."""

import functools

import boto3
from aws_kinesis_agg.aggregator import RecordAggregator
from botocore.config import Config


@functools.cache
def client(service):
    """With `moto-` in front of its name, the proxy leaves Kinesis to moto too."""
    config = Config(user_agent_extra=service)
    return boto3.client(service.removeprefix("moto-"), config=config)


def aggregate(records):
    aggregator = RecordAggregator()
    for key, data in records:
        aggregator.add_user_record(key, data)
    return aggregator.clear_and_get().get_contents()[2]


def answer(service, operation, parameters):
    call = aggregate if service == "kpl" else getattr(client(service), operation)
    return call(**parameters)
