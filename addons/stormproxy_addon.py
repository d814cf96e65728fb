"""stormproxy's faults, recording and replay in your own mitmproxy.

mitmdump -s stormproxy_addon.py --set stormproxy_profile=broken_streams --set stormproxy_record=session.jsonl
mitmweb -s stormproxy_addon.py --set stormproxy_replay=session.jsonl
"""

from stormproxy.addon import Stormproxy

addons = [Stormproxy()]
