"""One conversation as each provider and framework logs it."""

ASKED, SAID, RESULT, ANSWER = "Tidy up.", "I will.", "No such order", "It failed."
ARGUMENTS, ARGUMENTS_TEXT = {"orderId": 7}, '{"orderId": 7}'


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **others):
    return {"role": "assistant", "content": content, **others}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def _dumped(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


_CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "delete_order", "arguments": ARGUMENTS_TEXT}}
_USE = {"id": "c1", "name": "delete_order", "input": ARGUMENTS}
_LANGCHAIN_CALL = {"id": "c1", "name": "delete_order", "args": ARGUMENTS, "type": "tool_call"}
_VERCEL = {"toolCallId": "c1", "toolName": "delete_order"}
_INVOCATION = _VERCEL | {"state": "result", "args": ARGUMENTS, "result": RESULT, "isError": True}
_MCP_CALL = {"server_label": "shop", "name": "delete_order", "arguments": ARGUMENTS_TEXT}

LOGS = {
    "openai chat": [
        user(ASKED),
        assistant(SAID, tool_calls=[_CHAT_CALL], refusal=None, annotations=[], function_call=None),
        {"role": "tool", "tool_call_id": "c1", "content": RESULT, "status": "error"},
        assistant(None, refusal=ANSWER),
    ],
    "openai functions": [
        user(ASKED),
        assistant(SAID, function_call=_CHAT_CALL["function"]),
        {"role": "function", "name": "delete_order", "content": RESULT, "error": True},
        assistant(ANSWER),
    ],
    "responses": [
        {"type": "message", "role": "user", "content": [text(ASKED, "input_text")]},
        {"type": "reasoning", "id": "rs", "summary": [text("Hm.", "summary_text")]},
        {"type": "message", "role": "assistant", "content": [text(SAID, "output_text")]},
        {"type": "function_call", "id": "fc", "call_id": "c1", "name": "delete_order", "arguments": ARGUMENTS_TEXT},
        {"type": "function_call_output", "id": "fo", "call_id": "c1", "output": RESULT, "status": "failed"},
        assistant([text(ANSWER, "output_text")]),
    ],
    "responses mcp": [
        user(ASKED),
        {"type": "mcp_list_tools", "server_label": "shop", "tools": [{"name": "get_order"}]},
        assistant(SAID),
        {"type": "mcp_approval_request", "id": "ask", **_MCP_CALL},
        {"type": "mcp_approval_response", "approval_request_id": "ask", "approve": True},
        {"type": "mcp_call", "id": "c1", "approval_request_id": "ask", "output": None, "error": RESULT, **_MCP_CALL},
        assistant(ANSWER),
    ],
    "anthropic": [
        user([text(ASKED) | {"cache_control": {"type": "ephemeral"}}]),
        assistant(
            [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, text(SAID), {"type": "tool_use", **_USE}]
        ),
        user([{"type": "tool_result", "tool_use_id": "c1", "content": [text(RESULT)], "is_error": True}]),
        assistant([text(ANSWER)]),
    ],
    "anthropic mcp": [
        user(ASKED),
        assistant(
            [
                text(SAID),
                {"type": "mcp_tool_use", "server_name": "shop", **_USE},
                {"type": "mcp_tool_result", "tool_use_id": "c1", "is_error": True, "content": [text(RESULT)]},
                text(ANSWER),
            ]
        ),
    ],
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": ASKED}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Hm.", "thought": True},
                    {"text": SAID, "function_call": None, "inline_data": None},
                    {"functionCall": {"name": "delete_order", "args": ARGUMENTS}, "thoughtSignature": "s"},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "delete_order", "response": {"error": RESULT}}}]},
            {"role": "model", "parts": [{"text": ANSWER}]},
        ]
    },
    "bedrock": [
        user([{"text": ASKED}, {"cachePoint": {"type": "default"}}]),
        assistant(
            [
                {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
                {"text": SAID},
                {"toolUse": {"toolUseId": "c1", "name": "delete_order", "input": ARGUMENTS}},
            ]
        ),
        user([{"toolResult": {"toolUseId": "c1", "content": [{"text": RESULT}], "status": "error"}}]),
        assistant([{"text": ANSWER}]),
    ],
    "vercel": [
        user(ASKED),
        assistant([text("Hm.", "reasoning"), text(SAID), {"type": "tool-call", "input": ARGUMENTS, **_VERCEL}]),
        {
            "role": "tool",
            "content": [{"type": "tool-result", "output": {"type": "error-text", "value": RESULT}, **_VERCEL}],
        },
        assistant([text(ANSWER)]),
    ],
    "vercel ui": [
        {"id": "m1", "role": "user", "parts": [text(ASKED)]},
        {
            "id": "m2",
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                text(SAID),
                {"type": "tool-delete_order", "toolCallId": "c1", "state": "output-error"}
                | {"input": ARGUMENTS, "errorText": RESULT},
                {"type": "data-weather", "data": {}},
                text(ANSWER),
            ],
        },
    ],
    "vercel ui 4": [
        user(ASKED),
        assistant(
            SAID,
            parts=[text(SAID), {"type": "tool-invocation", "toolInvocation": _INVOCATION}, text(ANSWER)],
            toolInvocations=[_INVOCATION],
        ),
    ],
    "langchain dicts": [
        {"type": "human", "data": {"content": ASKED, "type": "human", "additional_kwargs": {}}},
        {"type": "ai", "data": {"content": SAID, "additional_kwargs": {"tool_calls": [_CHAT_CALL]}}},
        {"type": "tool", "data": {"content": RESULT, "tool_call_id": "c1", "id": "m3", "status": "error"}},
        ["ai", ANSWER],
    ],
    "langchain dumpd": [
        _dumped("HumanMessage", content=ASKED),
        _dumped("AIMessageChunk", content=[text(SAID), {"type": "tool_use", **_USE}], tool_calls=[_LANGCHAIN_CALL]),
        _dumped("ToolMessage", content=RESULT, tool_call_id="c1", status="error"),
        _dumped("AIMessage", content=ANSWER, tool_calls=[], invalid_tool_calls=[]),
    ],
    "mcp": [
        user(text(ASKED)),
        assistant(text(SAID)),
        {"jsonrpc": "2.0", "id": 4, "method": "tools/call", "params": {"name": "delete_order", "arguments": ARGUMENTS}},
        {"jsonrpc": "2.0", "id": 4, "result": {"content": [text(RESULT)], "isError": True}},
        assistant(text(ANSWER)),
    ],
    "opentelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": ASKED}]},
        {"role": "assistant", "parts": [{"type": "text", "content": SAID}, _LANGCHAIN_CALL]},
        {"role": "user", "parts": [{"type": "tool_call_response", "id": "c1", "response": {"error": RESULT}}]},
        {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}], "finish_reason": "stop"},
    ],
}
