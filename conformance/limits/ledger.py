NOT_TRIED: set[str] = set()
TRIED_ELSEWHERE: dict[str, str] = {}
