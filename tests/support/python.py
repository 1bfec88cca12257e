# The loop that follows each client's own script.

import base64
import datetime
import json
import sys


def decoded(value):
    return base64.b64decode(value["base64"]) if set(value) == {"base64"} else value


def encoded(value):
    if isinstance(value, datetime.datetime):
        return value.timestamp()
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


for line in sys.stdin:
    try:
        result = {"ok": answer(*json.loads(line, object_hook=decoded))}
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(result, default=encoded), flush=True)
