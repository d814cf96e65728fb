"""Plays 50 users at once against one service or several, and prints each conversation as a line of JSON.

python users.py CONVERSATIONS SERVICE_URL...
"""

import asyncio
import json
import sys

import aiohttp

USERS = 50
CONVERSATIONS, SERVICES = int(sys.argv[1]), sys.argv[2:]


def turns_of(number):
    order = f"A-{1000 + number}"
    wish = (
        f"Where is my order {order}?"
        if number % 4 == 0
        else f"Order {order} arrived broken. Please refund it."
    )
    return order, ["Hello", wish] if number % 3 == 0 else [wish]


async def user(http, numbers):
    for number in numbers:
        (order, turns), name = turns_of(number), f"conversation-{number}"
        for text in turns:
            url = f"{SERVICES[number % len(SERVICES)]}/chat"
            async with http.post(url, json={"conversation": name, "text": text}) as reply:
                answer = (await reply.json())["text"]
        print(json.dumps({"conversation": name, "order": order, "answer": answer}), flush=True)


async def main():
    numbers = iter(range(CONVERSATIONS))
    async with aiohttp.ClientSession() as http:
        await asyncio.gather(*(user(http, numbers) for _ in range(USERS)))


asyncio.run(main())
