"""A token webhook in the manner of Charmed Kubernetes', for gunicorn's sync workers.

A token is "USER::SECRET". The webhook echoes the review, token and all, and says
no with a plain 200. behaviour.json is read anew for each review; the Go type
Behaviour documents it.
"""

import hashlib
import json
import ssl
import time
import urllib.error
import urllib.request

SECOND = 1e9  # Durations arrive in nanoseconds.
CALLBACK_TRIES = 5


def app(environ, start_response):
    review = json.loads(environ["wsgi.input"].read())
    user = authenticate(review["spec"]["token"], read_behaviour())
    review["status"] = {"authenticated": user is not None}
    if user is not None:
        review["status"]["user"] = {"username": user, "uid": user}
    body = json.dumps(review).encode()
    start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
    return [body]


def read_behaviour():
    with open("behaviour.json") as file:
        return json.load(file)


def authenticate(token, behaviour):
    """Returns the token's user, or None. As in the incident, a stall outlasts the fault."""
    if behaviour["Outage"]:
        time.sleep(behaviour["Outage"] / SECOND)
        return None
    callback = behaviour["Callback"]
    if callback and token != callback["Token"] and not call_back(callback):
        return None
    user, _, secret = token.partition("::")
    if secret != hashlib.sha256(user.encode()).hexdigest()[:32] or user in (behaviour["Revoked"] or ()):
        time.sleep(behaviour["DenyAfter"] / SECOND)
        return None
    time.sleep(behaviour["AllowAfter"] / SECOND)
    return user


def call_back(callback):
    """Reads from kube-apiserver, and records how often it was turned away first."""
    while read_behaviour()["Callback"]["Held"]:
        time.sleep(0.02)
    request = urllib.request.Request(callback["URL"], headers={"Authorization": "Bearer " + callback["Token"]})
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=callback["CAFile"])),
    )
    refusals = 0
    while refusals < CALLBACK_TRIES:
        try:
            opener.open(request, timeout=30).close()
            break
        except urllib.error.HTTPError as error:
            if error.code != 401:
                raise
            refusals += 1
    with open("callbacks", "a") as file:
        file.write(f"{refusals}\n")
    return refusals < CALLBACK_TRIES
