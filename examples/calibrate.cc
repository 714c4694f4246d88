/* Calibrates a camera from views of a flat board, by Zhang's method: a homography for each view,
 * the camera in closed form from those, and Gauss-Newton steps on the reprojection error.
 *
 *     calibrate BOARD CORNERS
 *
 * BOARD has the points on the board, [points, 2], and CORNERS their pixels in each view in turn.
 * Both may be of any format, such as .npy or .csv. */
#include <iostream>

#include <tenon/tenon.hpp>

using tn::tensor;

/* The unit x that makes |a x| least, for each matrix of a batch. */
static tensor null_vector(const tensor &a) {
    return std::get<2>(tn::linalg_svd(a, false))["..., -1, :"];
}

static tensor homogeneous(const tensor &points) { return tn::pad(points, {0, 1}, "constant", 1); }

/* The direct linear transform: [views, 3, 3]. */
static tensor homographies(const tensor &board, const tensor &pixels) {
    tensor p = homogeneous(board).expand({pixels.size(0), -1, -1});
    tensor zero = tn::zeros_like(p);
    tensor x_rows = tn::cat({p, zero, -pixels["..., :1"] * p}, 2);
    tensor y_rows = tn::cat({zero, p, -pixels["..., 1:"] * p}, 2);
    tensor h = null_vector(tn::cat({x_rows, y_rows}, 1)).reshape({-1, 3, 3});
    return h / h[":, 2:, 2:"];
}

/* The coefficients of a^T B b in the five elements of a symmetric B without skew. */
static tensor constraint(const tensor &a, const tensor &b) {
    tensor m = a.unsqueeze(2) * b.unsqueeze(1);
    return (m + m.mT()).flatten(1)[":, [0, 4, 2, 5, 8]"] * tensor({1, 1, 2, 2, 1});
}

/* A rotation's first two columns are orthonormal, which fixes B = K^-T K^-1. */
static tensor camera_matrix(const tensor &h) {
    tensor h1 = h["..., 0"], h2 = h["..., 1"];
    tensor b = null_vector(tn::cat({constraint(h1, h2), constraint(h1, h1) - constraint(h2, h2)}));
    b = tn::pad(b * b[0].sign(), {0, 1})[tensor({{0, 5, 2}, {5, 1, 3}, {2, 3, 4}})];
    tensor k = tn::linalg_cholesky(b).mT().inverse();
    return k / k[2][2];
}

/* A row of `values` is one view's fx, fy, cx, cy, k1, k2, a small further rotation, and a
 * translation. `turned` is the board under each view's present rotation, [views, points, 3]. */
static tensor project(const tensor &values, const tensor &turned) {
    tensor p = turned + tn::linalg_cross(values["..., 6:9"], turned) + values["..., 9:"];
    tensor xy = p["..., :2"] / p["..., 2:"];
    tensor r2 = xy.square().sum(-1, true);
    xy = xy * (1 + values["..., 4:5"] * r2 + values["..., 5:6"] * r2 * r2);
    return xy * values["..., :2"] + values["..., 2:4"];
}

static tensor nearest_rotation(const tensor &m) {
    auto [u, singular_values, vh] = tn::linalg_svd(m);
    return u.matmul(vh);
}

int main(int argc, char **argv) try {
    if (argc != 3) throw std::runtime_error("usage: calibrate BOARD CORNERS");
    const tensor board = tn::load(argv[1]).to(tn::kFloat64);
    const tensor corners = tn::load(argv[2]).to(tn::kFloat64).reshape({-1, board.size(0), 2});
    const int64_t views = corners.size(0), points = corners.size(1);

    /* Pixels of about 1 keep the linear steps well conditioned. */
    const tensor unit = corners.abs().mean();
    const tensor h = homographies(board, corners / unit), k = camera_matrix(h);
    tensor pose = tn::linalg_solve(k, h);
    pose /= pose["..., :1"].norm(2, 1, true);
    tensor r1 = pose["..., 0"], r2 = pose["..., 1"], translation = pose["..., 2"];
    tensor rotation = nearest_rotation(tn::stack({r1, r2, tn::linalg_cross(r1, r2)}, 2));
    tensor camera = tn::pad(k["[0, 1, 0, 1], [0, 1, 2, 2]"] * unit, {0, 2}), error;

    const tensor own_view = tn::eye(views, board.options()).view({views, 1, 1, views, 1});
    for (int step = 0; step < 20; step++) {
        /* Each point has a copy of its values, so two passes give the whole Jacobian. */
        tensor values = tn::cat({camera.expand({views, 6}), tn::pad(translation, {3, 0})}, 1);
        values = values.unsqueeze(1).repeat({1, points, 1}).requires_grad_();
        error = project(values, board.matmul(rotation["..., :2"].mT())) - corners;
        tensor d = tn::stack({tn::autograd::grad({error["..., 0"].sum()}, {values}, {}, true)[0],
                              tn::autograd::grad({error["..., 1"].sum()}, {values})[0]},
                             2);
        tensor j = tn::cat({d["..., :6"], (d["..., None, 6:"] * own_view).flatten(3)}, 3);
        j = j.flatten(0, 2);
        error = error.detach();
        tensor change = tn::linalg_solve(j.t().mm(j), -j.t().mv(error.flatten()));

        tensor moves = change["6:"].view({views, 6});
        camera += change[":6"];
        translation += moves[":, 3:"];
        rotation = nearest_rotation(rotation + tn::cross(moves[":, :3, None"], rotation, 1));
    }
    std::cout.precision(8);
    const char *names[] = {"fx", "fy", "cx", "cy", "k1", "k2"};
    for (int i = 0; i < 6; i++) std::cout << names[i] << ' ' << camera[i].item<double>() << '\n';
    std::cout << "rms " << error.square().sum(-1).mean().sqrt().item<double>() << '\n';
} catch (const std::exception &failure) {
    std::cerr << failure.what() << '\n';
    return 1;
}
