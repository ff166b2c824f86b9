"""What replies cost. A price that is not known is None, never 0."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

from emobench_assets.llm.base import Reply, Request, prompt_bytes
from emobench_assets.llm.second_tries import ASSUMED_LIMIT, limit_in
from emobench_assets.llm.services import SERVICES, full_url
from emobench_assets.llm.spec import ModelSpec

# Rules of thumb, for an estimate that is made without opening a clip or calling a service.
BYTES_PER_TOKEN = 4
PIXELS_PER_TOKEN = 750
FRAME_SHAPE = 9 / 16
SOUND_TOKENS = 32 * 10
FREE_REPLY_TOKENS = 150
TOKENS_PER_SLOT = 10

BATCH_SHARES = {"openai": 0.5, "anthropic": 0.5, "gemini": 0.5, "deepinfra": 0.8}
"""What a request in a batch costs, as a share of the ordinary price."""
_TIER_SHARES = {"flex": 0.5, "priority": None, "fast": None, "ultrafast": None}
"""The service tiers with prices of their own, and their share of the ordinary one for a model whose list lacks them."""
_LISTED_HOSTS = {
    "openrouter": r"openrouter\.ai",
    "azure": r"(?:openai|cognitiveservices|services\.ai)\.azure\.com",
}
"""The services that are reached as `openkey`, by their ids in genai-prices."""
_URL = r"(?i)https?://(?:[^/?#]*[.@])?{}(?::\d+)?(?:[/?#]|$)"


@dataclass(frozen=True)
class Estimate:
    input_tokens: int
    output_tokens: int
    cost: float | None


@dataclass(frozen=True)
class Correction:
    """How real token counts differ from the rules of thumb."""

    input_factor: float
    more_output: float


def cost(
    spec: ModelSpec,
    input_tokens: int | None,
    output_tokens: int | None,
    model_version: str | None = None,
    *,
    cached_tokens: int = 0,
    audio_tokens: int = 0,
    cache_write_tokens: int = 0,
    hour_cache_write_tokens: int = 0,
    service_tier: str | None = None,
) -> float | None:
    """Dollars for one reply: by the entry's own price, else by the list that genai-prices ships with."""
    if spec.price and spec.price.input == spec.price.output == 0:
        return 0.0
    if input_tokens is None or output_tokens is None:
        return None
    if spec.price:
        return (input_tokens * spec.price.input + output_tokens * spec.price.output) / 1e6
    if (price_list := _price_list(spec)) is None:
        return None

    from genai_prices import Usage, calc_price

    audio_tokens = min(audio_tokens, input_tokens)
    cached_tokens = min(cached_tokens, input_tokens - audio_tokens)
    cache_write_tokens = min(cache_write_tokens, input_tokens - audio_tokens - cached_tokens)
    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        input_audio_tokens=audio_tokens,
        cache_read_tokens=cached_tokens,
        cache_audio_read_tokens=0,
        cache_write_tokens=cache_write_tokens,
        cache_write_1h_tokens=min(hour_cache_write_tokens, cache_write_tokens),
        cache_audio_write_tokens=0,
    )
    tier = (service_tier or "").lower()
    for name in filter(None, (model_version, spec.id)):
        price = partial(calc_price, usage, name.removeprefix("models/"), provider_id=price_list)
        try:
            priced = price()
        except (LookupError, ValueError):
            continue
        # The list has entries with a name and no price, and prices them at 0.
        if priced.model_price.input_mtok is None:
            continue
        if tier not in _TIER_SHARES:
            return float(priced.total_price)
        in_tier = price(price_context={"service_tier": tier, "speed": tier}).total_price
        if in_tier != priced.total_price or not in_tier:
            return float(in_tier)
        return (share := _TIER_SHARES[tier]) and share * float(priced.total_price)
    return None


def _price_list(spec: ModelSpec) -> str | None:
    if spec.platform != "openkey":
        return SERVICES[spec.platform].price_list if spec.platform in SERVICES else None
    url = (full_url(spec) or "").strip()
    return next((name for name, host in _LISTED_HOSTS.items() if re.match(_URL.format(host), url)), None)


def of_reply(spec: ModelSpec, reply: Reply, is_batched: bool = False) -> float | None:
    """By the entry's own price, else by the service's own figure, else by the list."""
    if reply.cost is not None and not spec.price:
        return reply.cost
    dollars = cost(
        spec,
        reply.input_tokens,
        reply.output_tokens,
        reply.model_version,
        cached_tokens=reply.cached_tokens,
        audio_tokens=reply.audio_tokens,
        cache_write_tokens=reply.cache_write_tokens or 0,
        hour_cache_write_tokens=reply.hour_cache_write_tokens or 0,
        service_tier=None if is_batched else reply.service_tier,
    )
    if dollars is None:
        return reply.cost
    return in_a_batch(spec, dollars) if is_batched else dollars


def at_its_limit(spec: ModelSpec, reply: Reply, prompt_tokens: int, is_batched: bool = False) -> Reply:
    """Price a cut-off reply that came without token counts as its prompt plus its whole token limit."""
    if reply.stop != "length" or reply.input_tokens or reply.cost is not None:
        return reply
    limit = limit_in({**spec.extra_body, **reply.sent}) or ASSUMED_LIMIT
    counted = replace(reply, input_tokens=prompt_tokens, output_tokens=limit)
    return replace(reply, cost=of_reply(spec, counted, is_batched))


def in_a_batch(spec: ModelSpec, dollars: float | None) -> float | None:
    return None if dollars is None else dollars * BATCH_SHARES.get(spec.platform, 1.0)


def has_price(spec: ModelSpec) -> bool:
    """Whether a cap can be kept. For batches that takes a price ahead of the reply."""
    states_costs = spec.platform in SERVICES and SERVICES[spec.platform].states_costs
    return (states_costs and not spec.batch) or cost(spec, 1, 1) is not None


def correction(spec: ModelSpec, answered: Sequence[tuple[Request, int, int]]) -> Correction:
    """Compare the rules of thumb with answered requests, each given with its real input and output tokens."""
    guesses = [_likely_tokens(spec, request) for request, _, _ in answered]
    return Correction(
        sum(real for _, real, _ in answered) / max(sum(guess[0] for guess in guesses), 1),
        (sum(real for _, _, real in answered) - sum(guess[1] for guess in guesses)) / len(answered),
    )


def estimate(
    spec: ModelSpec,
    requests: Sequence[Request],
    corrected: Correction | None = None,
    reply_tokens: Sequence[int | None] = (),
) -> Estimate:
    """A forecast at the ordinary price. Uncorrected, it leaves out the tokens that a model spends on reasoning.

    `reply_tokens` has, for each request, the length to assume where more is known.
    """
    tokens, corrected = [_likely_tokens(spec, request) for request in requests], corrected or Correction(1, 0)
    total_in, sound = (
        round(sum(row[0] for row in tokens) * corrected.input_factor),
        sum(row[2] for row in tokens),
    )
    lengths = (known or row[1] + corrected.more_output for row, known in zip_longest(tokens, reply_tokens))
    total_out = max(round(sum(lengths)), 0)
    # Priced as average requests: taken as one, they would fall in the tier for very long prompts.
    count = max(len(requests), 1)
    mean_in, mean_out, mean_sound = (math.ceil(total / count) for total in (total_in, total_out, sound))
    price = partial(cost, spec, mean_in, mean_out, audio_tokens=mean_sound)
    each = (
        price(service_tier=str(spec.extra_body.get("service_tier") or spec.extra_body.get("speed")))
        or price()
    )
    return Estimate(total_in, total_out, None if each is None else each * len(requests))


def _likely_tokens(spec: ModelSpec, request: Request) -> tuple[int, int, int]:
    """Input, output, and the part of the input that is sound."""
    shown = (spec.modalities or ()) if request.clip else ()
    text = prompt_bytes(request) / BYTES_PER_TOKEN
    frames = spec.frames * spec.frame_size**2 * FRAME_SHAPE / PIXELS_PER_TOKEN if "video" in shown else 0
    sound = SOUND_TOKENS if "audio" in shown else 0
    reply = TOKENS_PER_SLOT * len(request.form.slots) if request.form else FREE_REPLY_TOKENS
    return math.ceil(text + frames + sound), min(reply, spec.max_tokens or reply), sound
