"""The server behind `framewire serve`. Routes only translate: the library does the work.

Each of these imports only those below it.

lifecycle             opens the store and the models, listens, and drains on a signal
app                   puts routes and middleware together
chat/, generation/,   the routes for a vision-language model, for a generator,
page/, status         for the web page, and for health and metrics
media/                the routes that read media and keep uploads
services              what routes share: the Loader, the store and the models
jobs/                 the queue and the store, which outlast a crash
http/                 what every request passes through
telemetry/, settings  logs, metrics and traces; the operator's flags
"""
