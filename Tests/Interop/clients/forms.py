"""Reads a multipart form as an API would."""

import email.policy


def parts_of(arrival):
    """Each part's name, file name, type and content."""
    head = f"Content-Type: {arrival.headers['content-type']}\r\n\r\n".encode()
    return [
        (
            part["content-disposition"].params["name"],
            part.get_filename(),
            part.get("content-type"),
            part.get_payload(decode=True),
        )
        for part in email.message_from_bytes(head + arrival.body, policy=email.policy.HTTP).iter_parts()
    ]
