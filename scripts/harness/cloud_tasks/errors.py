"""Errors, in the form that Google's REST APIs give them."""

import json

# The first name listed for a status is the one that a fault with that status gets.
HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


def code_name(status: int) -> str:
    return next((name for name, each in HTTP_STATUS.items() if each == status), "UNKNOWN")


class ApiError(Exception):
    def __init__(self, code: str, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status or HTTP_STATUS.get(code, 500)
        error = {"code": self.status, "message": message, "status": code}
        self.body = json.dumps({"error": error}, indent=2)


def invalid(message: str) -> ApiError:
    return ApiError("INVALID_ARGUMENT", message)
