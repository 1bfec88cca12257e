"""A server for the Cloud Tasks v2beta3 REST API, which no emulator speaks.

Projects named `fake-...` are kept in memory, and the others in the emulator. For tests it has:

    PUT /fake/projects/P/locations/L   replaces the queues and tasks of a fake project's location
    PUT /fake/projects/P/faults        replaces the list of requests to delay or refuse
    GET /fake/projects/P/calls         lists the requests received; DELETE forgets them
    ANY /target/STATUS[/anything]      a URL for tasks, which answers with that status
    GET /fake/targets                  lists what those URLs received
"""
