"""Google Vision Web Detection, through the official client. It is the only stage that sends pictures anywhere."""

import hashlib
import io
import os
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from PIL import Image

from memeutils.core import cache
from memeutils.core.backend import Backend
from memeutils.core.images import UnreadableImage
from memeutils.core.messages import UserError, notice, some

KEY_VARIABLE = "GOOGLE_API_KEY"
ENDPOINT_VARIABLE = "MEMEUTILS_VISION_ENDPOINT"
MAX_IMAGES = 16  # in one request
MAX_BYTES = 7_000_000  # in one request: base64 turns this into just under the 10 MB that a body may have
IMAGES_PER_MINUTE = 1800
MAX_RESULTS = 10
MAX_WAIT = 120.0  # seconds of waiting for quota before giving up
BAD_PICTURE = 3  # the status INVALID_ARGUMENT, in the answer about one picture
GENERIC = {
    "image",
    "photograph",
    "photography",
    "photo caption",
    "meme",
    "internet meme",
    "font",
    "royalty-free",
    "stock photography",
    "stock.xchng",
    "getty images",
    "shutterstock",
    "istock",
    "jpeg",
    "gif",
    "pixel",
}
Crops = Iterable[tuple[str, Image.Image]]  # each with a name for messages


def crop_key(crop: Image.Image) -> str:
    """An answer is kept under the pixels that were sent, so no change of settings or file name pays for it again."""
    return hashlib.sha256(repr(crop.size).encode() + crop.tobytes()).hexdigest()[:32]


def entities_in(answer: cache.Entry) -> list[str]:
    """Return an answer's entity descriptions and its first best guess, without stock-photo terms."""
    names = [entity.get("description", "") for entity in answer.get("web_entities", [])]
    names += [guess.get("label", "") for guess in answer.get("best_guess_labels", [])[:1]]
    return list(dict.fromkeys(name for name in names if name and name.lower() not in GENERIC))


def similar_in(answer: cache.Entry) -> list[str]:
    """Return the addresses of the visually similar pictures in an answer."""
    return [image["url"] for image in answer.get("visually_similar_images", []) if image.get("url")]


class WebDetection:
    """This client keeps every answer in the cache, so that no picture is paid for twice."""

    backend = Backend("google", "Google Vision Web Detection")

    def __init__(self) -> None:
        self.refused: dict[str, str] = {}  # by key: why Google does not take that picture

    @cached_property
    def client(self) -> Any:
        from google.auth.exceptions import GoogleAuthError
        from google.cloud import vision

        options = {
            "api_key": os.environ.get(KEY_VARIABLE, "").strip(),
            "api_endpoint": os.environ.get(ENDPOINT_VARIABLE),
        }
        given = {name: value for name, value in options.items() if value}
        try:
            return vision.ImageAnnotatorClient(transport="rest", client_options=given)
        except GoogleAuthError:
            raise UserError(
                f"The Vision API needs credentials. Set {KEY_VARIABLE} or GOOGLE_APPLICATION_CREDENTIALS."
            ) from None

    def answer(self, name: str, crop: Image.Image) -> cache.Entry:
        """Return Google's answer about one crop, and ask for it if it is not in the cache."""
        self.fetch([(name, crop)])
        key = crop_key(crop)
        if key in self.refused:
            raise UnreadableImage(f"The Vision API refuses {name} ({self.refused[key]}). Replace or remove it.")
        return cache.load(cache.PAID, key) or {}

    def fetch(self, crops: Crops) -> None:
        """Ask about every crop that has no stored answer. Answers are stored as they come."""
        waiting = {}
        for name, crop in crops:
            key = crop_key(crop)
            if key not in waiting and key not in self.refused and cache.load(cache.PAID, key) is None:
                waiting[key] = (name, _jpeg(crop))
        if not waiting:
            return
        notice(f"sending {len(waiting)} pictures to Google: {len(waiting)} paid Web Detection requests.")
        failed = []
        for keys in _batches({key: len(content) for key, (_, content) in waiting.items()}):
            started = time.monotonic()
            responses = self._send([waiting[key][1] for key in keys])
            for key, response in zip(keys, responses, strict=True):
                answer = type(response.web_detection).to_dict(response.web_detection)
                if not response.error.code or any(answer.values()):
                    cache.store(cache.PAID, key, answer)
                elif response.error.code == BAD_PICTURE:
                    self.refused[key] = _without_key(response.error.message)
                else:
                    failed.append(f"{waiting[key][0]} ({_without_key(response.error.message)})")
            time.sleep(max(0.0, len(keys) * 60 / IMAGES_PER_MINUTE - (time.monotonic() - started)))
        if failed:
            raise UserError(
                f"The Vision API could not answer for {some(failed)}. The other answers are kept: run again."
            )

    def _send(self, contents: list[bytes]) -> Any:
        from google.api_core import exceptions as errors
        from google.api_core.retry import Retry, if_exception_type
        from google.auth.exceptions import GoogleAuthError

        features = [{"type_": "WEB_DETECTION", "max_results": MAX_RESULTS}]
        requests = [{"image": {"content": content}, "features": features} for content in contents]
        # Only refusals are retried. A request that timed out may have been answered, and charged for.
        retry = Retry(
            if_exception_type(errors.TooManyRequests, errors.ServiceUnavailable), initial=0.5, timeout=MAX_WAIT
        )
        try:
            responses = self.client.batch_annotate_images(requests=requests, retry=retry, timeout=120).responses
        except errors.RetryError:
            cause = "is over its quota or unavailable. Wait, or raise the quota"
        except (errors.BadRequest, errors.Unauthorized, errors.Forbidden, GoogleAuthError) as error:
            cause = (
                f"refused the request ({_without_key(str(error))}). Check the key, and that the API and billing are on"
            )
        except (errors.GoogleAPIError, OSError) as error:
            cause = f"cannot be reached ({type(error).__name__}). Check the connection"
        else:
            if len(responses) == len(contents):
                return responses
            cause = f"gave {len(responses)} answers for {len(contents)} pictures. Try again later"
        raise UserError(f"The Vision API {cause}. The answers so far are kept.")


def _jpeg(crop: Image.Image) -> bytes:
    small, stream = crop.copy(), io.BytesIO()
    small.thumbnail((1600, 1600))
    small.save(stream, "JPEG", quality=92)
    return stream.getvalue()


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    """Group the pictures' keys into requests that stay within Google's limits."""
    batch: list[str] = []
    for key, size in sizes.items():
        if len(batch) == MAX_IMAGES or (batch and sum(sizes[other] for other in batch) + size > MAX_BYTES):
            yield batch
            batch = []
        batch.append(key)
    yield batch


def _without_key(message: str) -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return message.replace(key, "[key]") if key else message
