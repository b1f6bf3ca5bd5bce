"""A user's last words, where they ask for nothing and so need no answer."""

import re

from evalstack.core.messages import Message
from evalstack.tasks.text.words import plain_typography

_PHRASE = re.compile(
    r"""(?: (?:no,?\ |many\ )?(?:thanks|thank\ you|thx)(?:\ (?:so\ much|very\ much|a\ lot|again))?
            (?:\ for\ (?:all\ )?(?:your|the)\ (?:help|assistance|info|information|time))?
        | (?:good\ ?)?bye | cheers | ok(?:ay)? | alright | great | perfect | got\ it | (?:i\ )?appreciate\ it
        | (?:no,?\ )?that(?:'s|\ is|\ will\ be)\ (?:all|everything) | have\ a\ (?:good|great|nice)\ day
        | (?:vielen\ )?danke? | tschüss | merci(?:\ beaucoup)? | au\ revoir | (?:muchas\ )?gracias | adiós | grazie
        | obrigad[oa] | спасибо | 谢谢 | 再见 | ありがとう(?:ございま(?:す|した))? | 감사합니다
    )(?!\w)""",
    re.VERBOSE | re.IGNORECASE,
)
_STOP = "###STOP###"  # with which the simulated users of tau-bench end


def is_farewell(message: Message) -> bool:
    """Whether it holds nothing but thanks and goodbyes. `Thanks. Now cancel it.` is none."""
    text = plain_typography(message.text)
    return _STOP in text or not (message.images or re.search(r"[\w?]", _PHRASE.sub("", text)))
