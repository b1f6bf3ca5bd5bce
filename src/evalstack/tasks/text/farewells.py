"""A user's last words, where they ask for nothing and so need no answer."""

import re

from evalstack.core.messages import Message
from evalstack.tasks.text.words import plain_typography

_PHRASE = re.compile(
    r"""(?: (?:no,?\ |many\ )?(?:thanks|thank\ you|thx)(?:\ (?:so\ much|very\ much|a\ lot|again))?
            (?:\ for\ (?:all\ )?(?:your|the)\ (?:help|assistance|info|information|time))?
        | (?:good\ ?)?bye | cheers | take\ care | see\ you | you\ too | have\ an?\ \w+\ (?:day|evening|weekend|one)
        | ok(?:ay)? | al(?:l\ )?right | got\ it | understood | will\ do | (?:that\ )?makes\ sense | sounds\ good
        | (?:(?:that|this)(?:'s|\ is|\ was)\ )?(?:very\ |really\ )?
            (?:great|perfect|awesome|excellent|wonderful|brilliant|cool|nice|helpful)
        | (?:that|this|it)\ (?:help(?:s|ed)|work(?:s|ed)|(?:fixed|solved)\ it)(?:\ a\ lot|\ now)?
        | (?:i\ )?appreciate\ (?:it|your\ help) | much\ appreciated | nothing\ else
        | (?:no(?:pe)?,?\ )?that(?:'s|\ is|\ will\ be)\ (?:all|everything|it)(?:\ i\ need(?:ed)?|\ for\ now)?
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
