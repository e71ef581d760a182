"""The API tab."""

from tests.server.page.actions import MARKUP, expect


def test_docs_lists_every_route_and_opens_down_to_a_video_part(blank, server):
    blank.goto(f"{server.url}/docs")
    paths = server.http.get("/openapi.json").json()["paths"]
    expect(blank, "#reference > details").to_have_count(sum(map(len, paths.values())))
    within = blank.locator("#reference")
    for words in ("POST/v1/chat/completions", "{role, content", "video_url", "file_id"):
        summary = within.locator(":scope details > summary", has_text=words).first
        summary.click()
        within = summary.locator("..")
    within.locator("table").first.wait_for()
    assert {"url", "file_id"} <= set(within.locator("td:first-child code").all_inner_texts())
    blank.click("summary:has-text('POST/v1/grade')")
    for path, field in [("chat/completions", "choices"), ("grade", "steps")]:
        card = f"#reference > details:has(> summary:has-text('POST/v1/{path}'))"
        reply = f"{card} > h3:text-is('Reply 200: application/json')"
        expect(blank, f"{reply} ~ table td:first-child code:text-is('{field}')").to_be_visible()
        expect(blank, f"{card} > h3:text-is('Reply 200: text/event-stream')").to_be_visible()
    blank.click("#tab-understand")
    expect(blank, "#drop").to_be_visible()


def test_replies_and_examples_are_shown_as_the_document_has_them(blank, server):
    api, step = server.http.get("/openapi.json").json(), {"$ref": "#/components/schemas/Step"}
    fields = {"notes": {"type": "string", "description": MARKUP}, "parts": {"type": "array", "items": step}}
    api["components"]["schemas"]["Step"] = {"type": "object", "properties": fields}
    replies = {
        "application/json": {"schema": {"oneOf": [step, {"type": "null"}]}, "example": {"notes": "seen"}},
        "text/event-stream": {"examples": {"last": {"summary": "The end", "value": "data: [DONE]"}}},
    }
    api["paths"]["/v1/steps"] = {"put": {"responses": {"201": {"content": replies}}}}
    blank.route("**/openapi.json", lambda route: route.fulfill(json=api))
    blank.goto(f"{server.url}/#api")
    card = "#reference > details:last-child"
    for depth in range(3):
        # A level is filled a moment after it opens, and until then a hidden summary is the next.
        blank.locator(f"{card} summary:visible").nth(depth).click()
    expect(blank, f"{card} h3").to_have_text(["Reply 201: application/json", "Reply 201: text/event-stream"])
    expect(blank, f"{card} pre").to_have_text(['{ "notes": "seen" }', "data: [DONE]"])
    expect(blank, f"{card} td:text-is('{MARKUP}')").to_have_count(2)
