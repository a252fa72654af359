"""Every tuned constant of the tracker. Rates are the weight of one frame in a running mean."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # The search region, and its channels
    cells: int = 48  # along each side, whatever the target's size, so that the time a frame is fixed
    region: float = 4.5  # its side over the target's: room to move, and background to learn against
    elongation: float = 0.15  # the power of the target's aspect that it takes; thin things also move sideways
    target_cells: tuple[int, int] = (4, 24)  # least and most, so that a thin box keeps both detail and context
    least_side: float = 8.0  # pixels; a smaller target is followed together with its surroundings
    hog_channels: int = 12  # principal components of FHOG; more were slower and no better
    hog_gain: float = 0.5  # against colour means that span 0 to 1
    taper: float = 0.6  # the sloping fraction of the window; its flat middle keeps a moved target's peak high

    # The position filter
    label_width: float = 0.095  # sigma of the desired peak, over the target's side
    rho: float = 500.0  # ADMM's step weight; the next two are multiples of it
    inertia: float = 5.5  # ties the filter to the last frame's, which is all the memory that it has
    rim_penalty: float = 0.07  # on taps at the box's edge, which often lie on background
    first_steps: int = 8  # of ADMM, from a blank filter
    steps: int = 2  # of ADMM in each later frame

    # Colour histograms, which survive deformation and blur
    colour_levels: int = 16  # along each of red, green and blue
    colour_rate: float = 0.03
    core: float = 0.8  # the fraction of the box's sides that is taken to be all target
    surround: float = 9.0  # cells of background round the box
    colour_channel: float = 0.4  # gain of the target's likelihood as a channel of the filter
    colour_vote: float = 0.2  # weight of its mean over the box, added to the response

    # Motion
    reach: float = 1.2  # sigma of the prior on a frame's move, over the target's side
    momentum: float = 0.5  # the fraction of the recent velocity that is expected to last
    still: float = 0.03  # a change in the box's pixels below this fraction of their contrast is noise

    # Size: one filter over scales, and one over aspects
    size_cells: int = 10  # along each side of a sample
    size_elongation: float = 0.3  # 0 would make it square, and 0.5 give it the target's shape in cells
    size_context: float = 1.4  # a sample's side over the target's, so that it shows the outline
    scales: int = 9
    scale_step: float = 1.04
    scale_gain: float = 0.7  # the fraction of a measured change that is applied
    aspects: int = 7
    aspect_step: float = 1.05
    aspect_gain: float = 0.4  # lower, because partial occlusion looks like a change of aspect
    size_label_width: float = 1.0  # in steps
    size_rate: float = 0.01  # slow, since nothing else anchors the size

    # Losing the target, and finding it again
    lost_below: float = 0.27  # of the usual peak
    regained_above: float = 0.47  # higher, so that a hidden target is not replaced by clutter
    peak_rate: float = 0.02  # of the usual peak
    memory_rate: float = 0.005  # of the slow filter, which notices a drift that the fast one has learned
    least_likeness: float = 0.05  # to the slow filter and the first colours
    least_fraction: float = 0.3  # of the usual likeness, for vivid targets, whose filters also answer to clutter
    jump_likeness: float = 0.12  # a jump across the frame needs more
    jump_fraction: float = 0.6  # and this much of the usual likeness, which clutter seldom reaches
    jump_margin: float = 1.5  # and this many times the likeness of the place that it leaves
    likeness_rate: float = 0.2  # smooths over a blurred frame or two
    frames_a_ring: int = 10  # lost frames after which the search reaches one region further


SETTINGS = Settings()
