"""Keys of a reply's `sent`."""

OFF_FORM, TOO_FEW_TOKENS, NO_SOUND_TRACK = "off_form", "too_few_tokens", "no_sound_track"
