"""Sets a user's SCRAM-SHA-256 password."""

import sys

from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

address, user, password = sys.argv[1:]
admin = AdminClient({"bootstrap.servers": address})
mechanism = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
change = UserScramCredentialUpsertion(user, mechanism, password.encode())
admin.alter_user_scram_credentials([change])[user].result()
