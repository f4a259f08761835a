from sibling import exact


def halved(number):
    return number / 2
