"""Proton's events: connections, sessions and links as they come and go."""

from dataclasses import dataclass, field

from proton import Condition, Connection, Delivery, Event, Link, Message, Terminus

from harness.event_hubs import NOT_IMPLEMENTED, UNAUTHORIZED, Refusal
from harness.event_hubs.hubs import Hubs
from harness.event_hubs.nodes import CBS, MANAGEMENT, answer
from harness.event_hubs.receivers import Receivers, send
from harness.event_hubs.tokens import Policy, path_of

REQUEST_CREDIT = 100


@dataclass
class Client:
    grants: set[str] = field(default_factory=set)
    reply_links: list[Link] = field(default_factory=list)


class Server:
    def __init__(self, hubs: Hubs, policy: Policy, receivers: Receivers) -> None:
        self._hubs = hubs
        self._policy = policy
        self._receivers = receivers
        self._clients: dict[Connection, Client] = {}

    def on_connection_remote_open(self, event: Event) -> None:
        self._clients[event.connection] = Client()
        event.connection.container = "event-hubs-stand-in"
        event.connection.open()

    def on_session_remote_open(self, event: Event) -> None:
        event.session.open()

    def on_link_remote_open(self, event: Event) -> None:
        link = event.link
        link.source.copy(link.remote_source)
        link.target.copy(link.remote_target)
        link.snd_settle_mode = Link.SND_SETTLED if link.is_sender else link.remote_snd_settle_mode
        try:
            self._admit(link, self._clients[event.connection])
        except Refusal as refusal:
            # AMQP refuses a link by attaching without a terminus and then detaching.
            (link.source if link.is_sender else link.target).type = Terminus.UNSPECIFIED
            link.open()
            link.condition = Condition(refusal.condition, str(refusal))
            link.close()
        else:
            link.open()

    def on_delivery(self, event: Event) -> None:
        link, delivery = event.link, event.delivery
        if not delivery.readable or delivery.partial:
            return
        request = Message()
        request.decode(link.recv(delivery.pending))
        link.advance()
        link.flow(1)
        delivery.update(Delivery.ACCEPTED)
        delivery.settle()
        client, node = self._clients[event.connection], _node(link)
        for reply_link in client.reply_links:
            # The Python SDK gives no reply address, but keeps both links in one session.
            if (
                reply_link.session == link.session
                and _node(reply_link) == node
                and request.reply_to in (None, reply_link.remote_target.address)
            ):
                send(reply_link, answer(node, request, self._hubs, self._policy, client.grants))
                return

    def on_link_remote_detach(self, event: Event) -> None:
        # The Rust SDK detaches without closing, and waits for the same in return.
        event.link.detach()
        self._forget_link(event)

    def on_link_remote_close(self, event: Event) -> None:
        event.link.close()
        self._forget_link(event)

    def on_session_remote_close(self, event: Event) -> None:
        event.session.close()
        self._receivers.forget(lambda link: link.session == event.session)

    def on_connection_remote_close(self, event: Event) -> None:
        event.connection.close()
        self._forget_client(event.connection)

    def on_transport_closed(self, event: Event) -> None:
        self._forget_client(event.connection)

    def _admit(self, link: Link, client: Client) -> None:
        node = _node(link)
        if node == MANAGEMENT and not client.grants:
            raise Refusal(UNAUTHORIZED, "Unauthorized access. No token has been put.")
        if node not in (CBS, MANAGEMENT):
            if link.is_receiver:
                raise Refusal(NOT_IMPLEMENTED, "Send events to this stand-in through Kafka.")
            self._receivers.attach(link, client.grants)
        elif link.is_sender:
            client.reply_links.append(link)
        else:
            link.flow(REQUEST_CREDIT)

    def _forget_link(self, event: Event) -> None:
        self._receivers.forget(lambda link: link == event.link)
        client = self._clients.get(event.connection)
        if client and event.link in client.reply_links:
            client.reply_links.remove(event.link)

    def _forget_client(self, connection: Connection) -> None:
        self._receivers.forget(lambda link: link.connection == connection)
        self._clients.pop(connection, None)
        if not self._clients:
            self._hubs.disconnect()


def _node(link: Link) -> str:
    terminus = link.remote_source if link.is_sender else link.remote_target
    return path_of(terminus.address or "").rpartition("/")[2]
