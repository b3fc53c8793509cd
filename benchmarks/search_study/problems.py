"""Twenty problems that no other benchmark uses, each with a neighbour whose winner serves as its `nearest` answer."""

_NHWC = "--stag=axb --dtag=axb"
_RELU = f"--conv --dir=FWD_B {_NHWC} --attr-post-ops=relu"
_LINEAR = "--matmul --stag=ab --dtag=ab --bia-dt=f32"

# The options, the problem's shape and its neighbour's.
_ROWS = [
    (_RELU, "mb1ic96ih35oc96kh3ph1", "mb1ic128ih42oc96kh3ph1"),
    (_RELU, "mb2ic192ih17iw17oc160kh1kw7ph0pw3", "mb1ic160ih17iw17oc192kh1kw7ph0pw3"),
    (_RELU, "mb1ic3ih299oc32kh3sh2ph0", "mb1ic3ih240oc48kh3sh2ph0"),
    (_RELU, "mb4ic320ih10oc1280kh1ph0", "mb2ic384ih12oc1024kh1ph0"),
    (_RELU, "g240mb1ic240ih40oc240kh5ph2", "g192mb1ic192ih48oc192kh5ph2"),
    (_RELU, "g32mb1ic256ih24oc256kh3ph1", "g32mb2ic256ih20oc256kh3ph1"),
    ("--conv --dir=FWD_B --stag=abx --dtag=abx", "mb1ic48ih80oc48kh3dh1ph2", "mb1ic64ih64oc64kh3dh1ph2"),
    (_RELU, "mb1ic80iw1500oc384kw3pw1", "mb1ic128iw1000oc256kw3pw1"),
    (_RELU, "mb1ic16id16ih24iw24oc32kd3kh3kw3pd1ph1pw1", "mb1ic24id12ih20iw20oc48kd3kh3kw3pd1ph1pw1"),
    (f"--conv --dir=BWD_D {_NHWC}", "mb4ic96ih30oc192kh3sh2ph1", "mb6ic64ih36oc160kh3sh2ph1"),
    (f"--conv --dir=BWD_WB {_NHWC} --wtag=axb", "mb8ic80ih19oc112kh3ph1", "mb6ic96ih22oc128kh3ph1"),
    (f"{_RELU} --dt=bf16", "mb1ic160ih40oc160kh3ph1", "mb1ic192ih32oc192kh3ph1"),
    (f"{_RELU} --dt=u8:s8:u8", "mb1ic96ih52oc192kh3ph1", "mb1ic128ih44oc160kh3ph1"),
    (f"{_LINEAR} --attr-post-ops=gelu_tanh", "77x512:512x2048", "100x640:640x2560"),
    (_LINEAR, "3x2560:2560x640", "2x2048:2048x896"),
    (f"{_LINEAR} --dt=bf16", "300x1280:1280x320", "240x1024:1024x384"),
    ("--matmul --stag=abc --wtag=acb --dtag=abc", "16x144x40:16x40x144", "12x196x48:12x48x196"),
    ("--ip --dir=BWD_WB", "mb200ic600oc350", "mb256ic512oc400"),
    ("--eltwise --dir=FWD_D --tag=ab --alg=swish --alpha=1", "600x1100", "512x1536"),
    ("--softmax --stag=ab --axis=1", "1200x300", "1000x400"),
]

PROBLEMS = [(f"{options} {shape}", f"{options} {neighbour}") for options, shape, neighbour in _ROWS]
