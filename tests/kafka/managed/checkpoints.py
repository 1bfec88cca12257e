"""Writes checkpoints and claims with Microsoft's checkpoint store, and prints a SAS for them."""

import datetime
import json
import sys

from azure.eventhub.extensions.checkpointstoreblob import BlobCheckpointStore
from azure.storage.blob import ContainerClient, generate_container_sas

connection_string, name, namespace, hub, steps = sys.argv[1:]
container = ContainerClient.from_connection_string(connection_string, name)
if not container.exists():
    container.create_container()
store = BlobCheckpointStore.from_connection_string(connection_string, name)
for kind, group, partition, value in json.loads(steps):
    place = {
        "fully_qualified_namespace": namespace,
        "eventhub_name": hub,
        "consumer_group": group,
        "partition_id": str(partition),
    }
    if kind == "checkpoint":
        store.update_checkpoint({**place, "sequence_number": value, "offset": str(value * 4096)})
    elif kind == "claim":
        assert store.claim_ownership([{**place, "owner_id": value, "etag": None}])
    else:
        # As another language's SDK would name it.
        path = f"{namespace}/{hub}/{group}/{kind}{partition}"
        container.upload_blob(path, b"", metadata=value, overwrite=True)

expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1)
key = container.credential.account_key
print(generate_container_sas(container.account_name, name, key, permission="rl", expiry=expiry))
